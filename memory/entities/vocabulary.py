"""Words that tell what is a name, and of what."""

HAN_LEGAL_FORMS = ("股份有限公司", "有限公司", "公司", "集团", "市")
SURNAME_READINGS = {"曾": "zeng", "单": "shan", "解": "xie", "仇": "qiu", "查": "zha", "覃": "qin"}
# These end a guessed Chinese name, or show that it is an ordinary word.
HAN_GRAMMAR = frozenset(
    "的了是在和跟与说去来要会都也就不有没吗呢吧啊把被给对从到我你他她它们这那一个很还又今昨后下上"
    "告问聊谈见吃打做买开请想能已正式法案面向便常题务何些色天间序度度钱件果于情候"
)

# Common English and Russian given names. Each group is one name, formal spelling first. A short
# form may stand in several groups. Latin spellings of the Russian forms are derived.
FEMALE_NAMES = """
александра alexandra саша сашка сашенька саня шура alex алекс lexi sandy; алена аленка аленушка;
алина алинка; алиса alice; алла аллочка; анастасия anastasia настя настенька настюша ася;
анна anna аня анька анечка анюта аннушка нюра нюша; антонина тоня; арина ариша;
валентина валя валюша; валерия лера лерочка; варвара варя варенька; вера верочка;
вероника veronica ника; виктория victoria вика викуля vicky vicki tori; галина галя галочка;
дарья darya daria даша дашка дашенька; диана diana; евгения eugenia женя женька женечка;
екатерина катерина катя катька катюша катенька; елена лена ленка леночка;
елизавета лиза лизонька; зоя; инна; ирина ира ирочка иришка; карина; кира; кристина;
ксения ксюша; лариса лара; лидия лида; любовь люба; людмила люда люся мила; маргарита рита;
марина маринка; мария maria маша машка машенька маруся; надежда надя наденька;
наталья наталия natalia наташа наташка ната; нина ниночка; оксана; олеся леся;
ольга оля олька оленька олечка; полина полинка; светлана света светка светочка;
софия софья sofia sophia соня сонечка; тамара; татьяна таня танька танечка танюша;
ульяна уля; юлия julia юля юлька юлечка; яна яночка;
abigail abby abbie; amanda mandy; amelia; amy; angela angie; ann annie; anne annie;
barbara barb; caroline; carol; catherine cathy kate katie cat; charlotte lottie charlie; chloe;
christina chris tina; christine chris; claire; cynthia cindy; danielle dani; deborah debbie deb;
dorothy dottie; eleanor ellie; elizabeth элизабет liz lizzie beth betty eliza; emily эмили;
emma эмма; frances fran; gabriella gabby; grace; hannah; helen; isabella bella izzy;
jacqueline jackie; jane джейн; janet; jennifer дженнифер jen jenny jenn; jessica джессика jess;
joan; joanna jo; josephine josie jo; judith judy; julie; karen; katherine kate katie kathy kat;
kathleen kathy; kimberly kim; laura; lauren; linda; lisa; lucy; margaret maggie meg peggy;
maya; mary мэри; megan meg; melanie mel; melissa mel; mia; michelle; nancy; natalie nat;
nicole nikki; olivia liv; pamela pam; patricia pat patty trish; rachel; rebecca becky becca;
rose rosie; samantha sam sammy; sandra sandy; sarah сара; sophie; stephanie steph;
susan sue susie; teresa tess terry; valerie val; virginia ginny; zoe
"""

MALE_NAMES = """
александр alexander саша сашка сашенька саня шура шурик alex алекс xander;
алексей леша лешка алеша леха; анатолий толя толик; андрей андрюша андрюха; антон антоша;
аркадий аркаша; артем artyom тема; артур; богдан; борис боря; вадим вадик; валентин валя;
валерий валера; василий вася васька; виктор victor витя vic; виталий виталик;
владимир володя вова вовка; владислав влад владик; всеволод сева; вячеслав слава славик;
геннадий гена; георгий гоша жора; глеб; григорий гриша; даниил данил данила даня; денис;
дмитрий дима димка димон митя; евгений eugene женя женька женечка; егор; иван ваня ванька ванечка;
игорь игорек; илья илюша; кирилл; константин костя костик; лев лева; леонид леня;
максим макс max; матвей; михаил миша мишка; никита; николай коля колька; олег; павел паша пашка;
петр pyotr петя петька; роман рома ромка; руслан; семен semyon сема; сергей сережа seryozha серега;
станислав стас; степан степа; тимофей тима; тимур; федор fyodor федя; эдуард эдик; юрий юра;
ярослав ярик слава;
aaron; adam; albert al bert; alfred al alfie; andrew эндрю andy drew; anthony tony; arthur;
benjamin ben benny; bradley brad; brian; charles чарльз charlie chuck; christian chris;
christopher кристофер chris; daniel дэниел dan danny; david дэвид dave davey; dennis; donald don;
douglas doug; edward ed eddie ted; eric; ethan; francis frank; frederick fred freddie;
gabriel gabe; george джордж; gerald gerry; gregory greg; harold harry; henry harry hank; ian;
jack джек; jacob jake; james джеймс jim jimmy jamie; jason; jeffrey jeff; john джон johnny;
jonathan jon jonny; joseph joe joey; joshua josh; kenneth ken kenny; kevin; lawrence larry;
leonard len lenny leo; liam; lucas; luke; mark марк; martin marty; matthew мэтью matt; maxwell max;
michael майкл mike майк mikey mick; nathan nate; nathaniel nate nat; nicholas nick; noah;
oliver ollie; patrick pat paddy; paul; peter питер pete; philip phil; raymond ray;
richard ричард rick rich richie dick; robert роберт bob боб bobby rob robbie; ronald ron ronnie;
ryan; samuel sam sammy; scott; simon; stephen steve; steven steve; theodore theo ted teddy;
thomas томас tom том tommy; timothy tim timmy; vincent vince; walter walt;
william уильям will bill billy; zachary zach zack
"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MALE_TITLES = _words("mr sir uncle grandpa дядя господин 先生 叔叔 哥")
FEMALE_TITLES = _words("mrs ms miss aunt auntie grandma тетя госпожа 女士 小姐 太太 阿姨 姐")
HAN_TITLES = _words("先生 叔叔 哥 女士 小姐 太太 阿姨 姐 老师 医生 经理 教授 博士 律师 师傅 总")
TITLES = MALE_TITLES | FEMALE_TITLES | _words("dr doctor prof professor доктор профессор")
GENERATIONS = _words("jr sr junior senior ii iii младший старший")

LEGAL_FORMS = _words("the inc ltd llc plc corp corporation co company gmbh ооо оао пао зао ао")
# "Victoria Station" is not a Victoria.
IMPERSONAL = _words("""
academy airport avenue bank bay beach bridge cafe center centre church city clinic club college
county day foundation group hall hospital hotel house institute island labs lake library market
museum park project restaurant river road saint san santa school square st station street studio
theatre tower university valley банк парк проспект улица университет
""")

HAN_SURNAMES = frozenset(
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗高郑梁谢宋唐许韩邓冯曹彭曾肖田董潘袁蔡蒋余于杜叶程魏苏吕丁"
    "任卢姚沈钟姜崔谭陆范汪廖石金韦贾夏付方邹熊白孟秦邱侯江尹薛闫段雷龙黎史陶贺毛郝顾龚邵万覃武钱戴严"
    "莫孔向常汤章单解仇查張劉陳楊黃趙吳孫馬羅鄭謝許鄧葉"
) | _words("欧阳 司马 诸葛 上官 司徒")

# Given names that are as often ordinary words. They count only when capitalised inside a sentence.
ALSO_WORDS = _words("""
al barb bill cat carol chuck dick don drew frank grace jack mark max pat patty ray rich rob rose
sandy sue teddy will вера лев любовь мила мишка надежда роман света слава тема том
""")

# Often capitalised, and never part of a name.
NOT_NAMES = _words("""
a about absolutely actually after again ah all also always am an and another any anyway are as
asap ask at aw awesome aww be because been before best both btw but by bye call can cheers check
congrats congratulations cool could dear definitely did do does each email even ever every
everyone exactly fine first for from fyi get give glad go good got great guess had haha happy has
have he hello her here hey hi him his hmm hope how however i if in indeed into is it its just keep
last later let like lol look love make many maybe me meet met more morning most much must my never
next nice no nope not note now of oh ok okay omg on once one only oops or our out over perhaps
please pm ps really remember remind right said saw say see send she should since so some
sometimes sorry sounds still such sure take tell text thank thanks that the their them then there
these they this those though to today told tomorrow tonight too try tv two under until us use very
visit wait was we well went were what when where which while who whoa why with woah would wow yay
yeah yep yes yesterday yet yo you your yup
monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thurs fri
january february march april may june
july august september october november december
а без будет в вам вас ваш ваша ведь вечером во вот все всем вчера вы где да давай даже для до
добрый доброе дорогая дорогой его ее если есть еще же за завтра зато зачем здесь здравствуй
здравствуйте и из или их к как какая какой когда конечно кстати кто куда ладно меня мне может мой
моя мы на напиши напомни наш наша не нет но ну о об ок окей он она они от очень передай по
пожалуйста позвони пока после потом почему привет про просто расскажи с сегодня сейчас скажи
сколько спасибо спроси так там тебе тебя теперь то тогда только тут ты у уже утром хорошо хотя
что чтобы эта это этот я
""")
