"""Words that tell what is a name, and of what."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MALE_TITLES = _words("mr sir uncle grandpa дядя господин 先生 叔叔 哥")
FEMALE_TITLES = _words("mrs ms miss aunt auntie grandma тетя госпожа 女士 小姐 太太 阿姨 姐")
HAN_TITLES = _words("先生 叔叔 哥 女士 小姐 太太 阿姨 姐 老师 医生 经理 教授 博士 律师 师傅 总")
TITLES = MALE_TITLES | FEMALE_TITLES | _words("dr doctor prof professor доктор профессор")
GENERATIONS = _words("jr sr junior senior ii iii младший старший")

LEGAL_FORMS = _words("the inc ltd llc plc corp corporation co company gmbh ооо оао пао зао ао")
HAN_LEGAL_FORMS = ("股份有限公司", "有限公司", "公司", "集团", "市")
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
SURNAME_READINGS = {"曾": "zeng", "单": "shan", "解": "xie", "仇": "qiu", "查": "zha", "覃": "qin"}
# These end a guessed Chinese name, or show that it is an ordinary word.
HAN_GRAMMAR = frozenset(
    "的了是在和跟与说去来要会都也就不有没吗呢吧啊把被给对从到我你他她它们这那一个很还又今昨后下上"
    "告问聊谈见吃打做买开请想能已正式法案面向便常题务何些色天间序度度钱件果于情候"
)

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
